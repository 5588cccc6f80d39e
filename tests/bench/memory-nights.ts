// A year of tasks, people and dreams, through the memory's real files. The tasks and their words are synthetic.
//
// Every third night one task holds a planted route. At the end, each is asked for by a goal that names its model and
// data in another sentence, with a distracting remark. Most misses were archived to keep the cap, since a full memory
// prefers a weak first route for one kind of task to a second route for another. The weight of dead ends was chosen
// with two seeds of this in view.
import { forget, remember } from "../../src/engine/memory/pure/commands.ts";
import { DREAM } from "../../src/engine/memory/pure/dream/maintain.ts";
import type { Entry } from "../../src/engine/memory/pure/entries/draft.ts";
import { addDays } from "../../src/engine/memory/pure/entries/expiry.ts";
import { MEMORY_BYTES, queryOf, recall, recallable } from "../../src/engine/memory/pure/recall/recall.ts";
import { seededRandom } from "../../src/engine/search/tune/axis.ts";
import { dayAt, Pages, taskFacts } from "../support/memory.ts";

const NIGHTS = 365;
const words = (text: string) => text.split(", ");
const MODELS = words(
  "transformer, ResNet, diffusion model, LSTM, graph network, PPO agent, autoencoder, ranker, U-Net, tree ensemble",
);
const DATA = words(
  "speech, satellite images, protein sequences, legal text, click logs, chest scans, robot arms, weather grids, source code, molecules, stock ticks, dialogue",
);
const METRICS = words("val_loss, error_rate, latency_ms, peak_memory");
const VERBS = words("Raise, Lower, Remove, Schedule, Clip, Normalise, Tie, Freeze, Cache, Randomise");
const PARTS = words(
  "the learning rate, weight decay, dropout, the batch size, the embeddings, the gradients, label smoothing, the attention heads, augmentation, " +
    "the optimizer's momentum, the input pipeline, the hidden width, the loss weights, the warm-up, positional encodings, the output layer",
);
const SYMPTOMS = words(
  "diverges early, overfits late, plateaus, is slow to load, runs out of memory, varies between seeds",
);
/** How a later issue words the same need. It shares the model and the data with the planted task, and not its sentence. */
const ASKS = [
  (model: string, data: string) => `Our ${model} does badly on ${data}`,
  (model: string, data: string) => `${data}: get more out of the ${model}s`,
  (model: string, data: string) => `Can the ${model} that we trained for ${data} do better before the deadline?`,
];

export function simulateYear(seed: number) {
  const random = seededRandom(seed);
  const pick = <Item>(items: Item[]): Item => items[Math.floor(random() * items.length)];
  const idea = () => `${pick(VERBS)} ${pick(PARTS)} in layer ${Math.floor(random() * 12)}`;
  const pages = new Pages();
  const most = { activeEntries: 0, activeBytes: 0, sliceBytes: 0, learnings: 0, inbox: 0, learningsBytes: 0 };
  const theirs = new Map<string, string>();
  const planted: { night: number; model: string; data: string; metric: string; text: string }[] = [];
  const year = { observations: 0, asked: 0, found: 0, gone: 0, most, people: { written: 0, lost: [] as string[] } };
  let tasks = 0;

  let known: Entry[] = [];

  const ask = (title: string, metric: string) => {
    const intent = `# ${title}\n\nIt ${pick(SYMPTOMS)}. We have tried changing ${pick(PARTS)}. Keep the evaluation as it is.`;
    const { task } = taskFacts(0, [], { title, metric });
    const slice = recall(known, queryOf(task, intent, []), MEMORY_BYTES);
    most.sliceBytes = Math.max(most.sliceBytes, Buffer.byteLength(slice.text));
    return slice.given.filter(({ place }) => place === "learnings");
  };

  const playTask = (night: number, plant: boolean) => {
    const [model, data, metric] = [pick(MODELS), pick(DATA), pick(METRICS)];
    const title = `Improve the ${model} on ${data}`;
    const given = ask(title, metric);
    const route = given.find(({ kind }) => kind === "route");
    let level = 10;
    const rounds = Array.from({ length: 8 }, (_, at) => {
      // What was planted really works. Any other idea is a toss of a coin, also when it is tried again.
      const works = at === 0 ? planted.some(({ text }) => text === route?.text) : plant && at === 1;
      const measured = works ? level - 1 - random() : level + random() - 0.4;
      level = Math.min(level, measured);
      const text = plant && at === 1 ? `${idea()} and ${pick(PARTS)}` : idea();
      const lessons = random() < 0.15 ? [`The ${model} ${pick(SYMPTOMS)} when ${pick(PARTS)} is changed`] : [];
      return {
        idea: text,
        metric: measured,
        lessons,
        given: given.map(({ id }) => id),
        used: at === 0 && route ? [route.id] : [],
      };
    });
    if (plant) planted.push({ night, model, data, metric, text: rounds[1].idea });
    return taskFacts(++tasks, rounds, { title, metric, noise: 0.05, confirmed: plant || random() < 0.2 });
  };

  const actAsPerson = (night: number) => {
    const until = random() < 0.4 ? ` until ${addDays(dayAt(night).slice(0, 10), 1 + Math.floor(random() * 60))}` : "";
    const text = `Leave ${pick(PARTS)} of the ${pick(MODELS)} alone, by decision ${++year.people.written}${until}`;
    const [page, byHand] = [pick(["ACTIVE.md", "LEARNINGS.md"]), random() < 0.5];
    if (byHand) pages.files[page] = `${pages.files[page] ?? ""}\n${pick(["- ", "* ", "1. ", "", "> "])}${text}\n`;
    else pages.update(night, (draft) => remember(draft, text, { by: "writer" }));
    theirs.set(text, until);
    if (random() > 0.2) return;
    const old = pick(pages.read(night).entries.filter(({ keeper }) => keeper));
    pages.update(night, (draft) => forget(draft, old.id, { by: "writer" }));
    theirs.delete(old.text);
  };

  for (let night = 0; night < NIGHTS; night++) {
    if (random() < 0.4) actAsPerson(night);
    const ledgers = [playTask(night, night % 3 === 0), playTask(night, false)];
    for (const { by, steps } of pages.dream(night, ...ledgers)) {
      year.observations += by === DREAM ? steps.filter(({ verb }) => verb === "added").length : 0;
      for (const { why, before } of steps) {
        const until = why === "The end that it names has come." && theirs.get(before.text);
        if (until && until.slice(-10) < dayAt(night).slice(0, 10)) theirs.delete(before.text);
      }
    }

    const draft = pages.read(night);
    known = recallable(draft);
    const active = draft.in("active");
    const count = (place: "learnings" | "inbox") => draft.in(place).filter(({ keeper }) => !keeper).length;
    const sizes = {
      activeEntries: active.length,
      activeBytes: Buffer.byteLength(active.map(({ text }) => text).join("")),
      learnings: count("learnings"),
      inbox: count("inbox"),
      learningsBytes: Buffer.byteLength(pages.files["LEARNINGS.md"]),
    };
    for (const [name, size] of Object.entries(sizes)) most[name] = Math.max(most[name], size);
  }

  const shown = pages.files["ACTIVE.md"] + pages.files["LEARNINGS.md"].replace(/^\|.*/gm, "");
  year.people.lost = [...theirs.keys()].filter((text) => !shown.includes(text));
  // Every plant is asked for at the end of the year, however old. One that was archived is a miss.
  for (const { model, data, metric, text } of planted) {
    const given = ask(pick(ASKS)(model, data), metric);
    year.asked++;
    year.found += Number(given.some((entry) => entry.text === text));
    year.gone += Number(!known.some((entry) => entry.text === text));
  }
  return year;
}
