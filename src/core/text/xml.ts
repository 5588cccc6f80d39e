import { oneLine } from "./inert.ts";

/** Foreign text for an XML element or attribute. One character that XML forbids would blank the whole picture. */
export const xmlText = (text: string, maxBytes: number): string =>
  oneLine(text, maxBytes)
    .replace(/[\p{Cs}\ufffe\uffff]/gu, "\ufffd")
    .replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`);
