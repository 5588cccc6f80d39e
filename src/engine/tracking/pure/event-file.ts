// Writes what `reading/formats/tensorboard.ts` reads. The field numbers are those of event.proto and summary.proto.
import { PbfWriter } from "pbf";
import type { Scalar } from "./series.ts";

/** The format's checksum is CRC-32C, which Node does not have. */
const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  return crc;
});

function checksumOf(bytes: Uint8Array): Buffer {
  const crc = ~bytes.reduce((soFar, byte) => (soFar >>> 8) ^ (CRC_TABLE[(soFar ^ byte) & 0xff] ?? 0), ~0);
  const masked = Buffer.alloc(4);
  masked.writeUInt32LE((((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0);
  return masked;
}

function event(atMs: number, write: (pbf: PbfWriter) => void): Uint8Array[] {
  const pbf = new PbfWriter();
  pbf.writeDoubleField(1, atMs / 1000);
  write(pbf);
  const message = pbf.finish();
  const length = Buffer.alloc(8);
  length.writeUInt32LE(message.length);
  return [length, checksumOf(length), message, checksumOf(message)];
}

function writeValue({ name, value }: Scalar, pbf: PbfWriter): void {
  pbf.writeStringField(1, name);
  pbf.writeFloatField(2, value);
}

export function eventFile(startMs: number, scalars: Scalar[]): Buffer {
  const events = scalars.flatMap((scalar) =>
    event(scalar.atMs, (pbf) => {
      pbf.writeVarintField(2, scalar.step);
      pbf.writeMessage(5, (value: Scalar, summary) => summary.writeMessage(1, writeValue, value), scalar);
    }),
  );
  return Buffer.concat([...event(startMs, (pbf) => pbf.writeStringField(3, "brain.Event:2")), ...events]);
}
