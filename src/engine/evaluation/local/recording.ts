import { z } from "zod";
import { visible } from "../../base/text/inert.ts";
import type { Source } from "../../reading/reader.ts";
import { shapeSchema } from "../../reading/settle.ts";
import type { TextSink } from "./readings.ts";

const STREAM_LENGTH = 500_000;
const MAX_STREAMS = 8;

export const recordedSchema = z.object({
  /** False if the start of a stream is missing. */
  isWhole: z.boolean(),
  streams: z.array(
    z.object({
      source: shapeSchema.pick({ command: true, stream: true }).extend({ path: z.string().exactOptional() }),
      pieces: z.array(z.object({ seconds: z.number(), text: z.string() })),
    }),
  ),
});
export type Recorded = z.infer<typeof recordedSchema>;

/** Keeps the end of each stream of a run apart, with its times, so that the run can be read again in another way. */
export class Recording {
  readonly #recorded: Recorded = { isWhole: true, streams: [] };

  follow(source: Source): TextSink {
    const pieces: Recorded["streams"][number]["pieces"] = [];
    if (this.#recorded.streams.length < MAX_STREAMS) this.#recorded.streams.push({ source, pieces });
    else this.#recorded.isWhole = false;
    let length = 0;
    return {
      text: (text, seconds) => {
        const last = pieces.at(-1);
        if (last && seconds - last.seconds < 0.1 && last.text.length < STREAM_LENGTH / 20) last.text += text;
        else pieces.push({ seconds, text });
        for (length += text.length; length > STREAM_LENGTH; length -= pieces.shift()?.text.length ?? length)
          this.#recorded.isWhole = false;
      },
      end: () => {},
    };
  }

  masked(mask: (text: string) => string): Recorded {
    const clean = (text: string) => mask(visible(text.replace(/[\b]+/g, "\n")));
    const streams = this.#recorded.streams.map(({ source, pieces }) => ({
      source: { ...source, ...(source.path && { path: mask(source.path) }) },
      pieces: pieces.map(({ seconds, text }) => ({ seconds, text: clean(text) })),
    }));
    return { ...this.#recorded, streams };
  }
}
