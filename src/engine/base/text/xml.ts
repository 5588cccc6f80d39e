import { oneLine } from "./inert.ts";

/** For the content or a quoted attribute of an element, in HTML or XML. */
export const escapeMarkup = (text: string): string =>
  text.replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`);

/** Foreign text for an XML element or attribute. One character that XML forbids would blank the whole picture. */
export const xmlText = (text: string, maxBytes: number): string =>
  escapeMarkup(oneLine(text, maxBytes).replace(/[\p{Cs}\ufffe\uffff]/gu, "\ufffd"));
