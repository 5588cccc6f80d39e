import { PbfReader } from "pbf";
import { LIMITS } from "../../base/limits.ts";

// An event file is a row of records: the length in 8 bytes, a checksum in 4, an Event message, and a checksum in 4.
// The field numbers are those of TensorBoard's event.proto, summary.proto and tensor.proto.

export interface Scalar {
  tag: string;
  value: number;
  step: number;
  /** Seconds since 1970. */
  wallTime: number;
}

const HEADER_BYTES = 12;
const FOOTER_BYTES = 4;
const [FLOAT, DOUBLE] = [1, 2];

/** Takes an event file in pieces of any size, and hands on its scalars. Throws if it is no event file. */
export class EventFile {
  #pending: Buffer = Buffer.alloc(0);
  #skipBytes = 0;

  constructor(private readonly onScalar: (scalar: Scalar) => void) {}

  add(piece: Buffer): void {
    const skipped = Math.min(this.#skipBytes, piece.length);
    this.#skipBytes -= skipped;
    let rest = Buffer.concat([this.#pending, piece.subarray(skipped)]);
    while (rest.length >= HEADER_BYTES) {
      if (rest.readUInt32LE(4) !== 0) throw new Error("it is no TensorBoard event file");
      const length = rest.readUInt32LE(0);
      const end = HEADER_BYTES + length + FOOTER_BYTES;
      if (length <= LIMITS.eventRecordBytes && rest.length < end) break;
      if (length > LIMITS.eventRecordBytes) this.#skipBytes = Math.max(0, end - rest.length);
      else scalarsOf(rest.subarray(HEADER_BYTES, HEADER_BYTES + length)).forEach(this.onScalar);
      rest = rest.subarray(end);
    }
    this.#pending = rest;
  }

  /** Whether the last record is whole. If it is not, the last value may be missing. */
  get isWhole(): boolean {
    return this.#pending.length === 0 && this.#skipBytes === 0;
  }
}

function scalarsOf(event: Buffer): Scalar[] {
  const time = { step: 0, wallTime: 0 };
  const values: Value[] = [];
  new PbfReader(event).readFields((field, _, pbf) => {
    if (field === 1) time.wallTime = pbf.readDouble();
    if (field === 2) time.step = pbf.readVarint(true);
    if (field === 5) pbf.readMessage(readSummary, values);
  }, null);
  if (!Number.isFinite(time.wallTime)) throw new Error("an event's time is no number");
  return values.flatMap(({ tag, numbers: [value, more] }) =>
    value === undefined || more !== undefined ? [] : [{ tag, value, ...time }],
  );
}

interface Value {
  tag: string;
  type: number;
  numbers: number[];
}

function readSummary(field: number, values: Value[], pbf: PbfReader): void {
  if (field === 1) values.push(pbf.readMessage(readValue, { tag: "", type: 0, numbers: [] }));
}

function readValue(field: number, value: Value, pbf: PbfReader): void {
  if (field === 1) value.tag = pbf.readString();
  if (field === 2) value.numbers = [shortest(pbf.readFloat())];
  if (field === 8) pbf.readMessage(readTensor, value);
}

function readTensor(field: number, value: Value, pbf: PbfReader): void {
  if (field === 1) value.type = pbf.readVarint();
  if (field === 5) value.numbers = pbf.readPackedFloat().map(shortest);
  if (field === 6) value.numbers = pbf.readPackedDouble();
  if (field !== 4) return;
  const content = Buffer.from(pbf.readBytes());
  if (value.type === FLOAT && content.length === 4) value.numbers = [shortest(content.readFloatLE())];
  if (value.type === DOUBLE && content.length === 8) value.numbers = [content.readDoubleLE()];
}

/** The decimal that a 32-bit float was written as: 0.412, and not 0.41200000047683716. */
function shortest(float: number): number {
  const decimals = [6, 7, 8, 9].map((digits) => Number(float.toPrecision(digits)));
  return decimals.find((decimal) => Math.fround(decimal) === float) ?? float;
}
