import { lines, report } from "./table.mjs";

const HEADER = "id,site,date,celsius";
const [first] = lines;

report([
  ...(first.cells.join() === HEADER ? [] : [`${first.place}: the header is "${first.cells}". Write ${HEADER}.`]),
  ...lines
    .filter(({ cells }) => cells.length !== 4)
    .map(({ place, cells }) => `${place}: there are ${cells.length} cells, not 4. Quote a cell that holds a comma.`),
]);
