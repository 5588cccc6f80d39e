// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are other languages' placeholders
import fc from "fast-check";
import { expect, test } from "vitest";
import {
  gathered,
  localPortsIn,
  mayBeData,
  pathsMissedIn,
  pathsNamedIn,
} from "../../../src/engine/checkout/pure/mentions.ts";

test.each([
  ['DATA = Path("/data/imagenet/")', ["/data/imagenet"]],
  ["python train.py --data=/scratch/c4 --out out/x", ["/scratch/c4"]],
  ['f"/data/shards/part_{i}.bin"', ["/data/shards"]],
  ["root: /mnt/données/v1.2\r\n", ["/mnt/données/v1.2"]],
  ["${DATA:-/data/default}", ["/data/default"]],
  ["root: ${oc.env:DATA,/data/default}", ["/data/default"]],
  ["PYTHONPATH=/opt/a:/opt/b", ["/opt/a", "/opt/b"]],
  ['root + "/data/", f"/data/{user}/c4", "/data/*.bin"', ["/data"]],
  ['root + "/data/", f"/data/{user}/c4"', []],
  ['"/data/my set/train"', ["/data/my", "/data/my set/train"]],
  ["https://example.org/data x = a/b ./data ~/data $HOME/data ${ROOT}/data </div> 1 / 2", []],
])("%j names %j", (text, paths) => {
  expect(pathsNamedIn(text)).toEqual(paths);
});

test("what holds other people's folders, or looks like a secret, is never taken for data", () => {
  const never = [
    "",
    "/",
    "/srv",
    "/var/lib",
    "/srv/team/db.env",
    "/srv/app/.ssh",
    "/data/secrets/x",
    "/opt/tls.pem",
    "/srv/a.sock",
  ];
  expect(never.filter(mayBeData)).toEqual([]);
  expect(
    [
      "/data",
      "/mnt/sets/keypoints",
      "/data/tokenizer",
      "/data/.cache/hub",
      "/data/x/.zarray",
      "/data/secret_garden",
      "/kaggle/input",
    ].every(mayBeData),
  ).toBe(true);
});

test("a list of files stands for its folder, but never for a folder of folders such as /srv", () => {
  const many = (path: (index: number) => string) => Array.from({ length: 600 }, (_, index) => path(index));
  expect(gathered(many((index) => `/data/set/${index % 25}/${index}.jpg`))).toEqual(["/data/set"]);
  expect(gathered(many((index) => `/srv/${index}`))).toHaveLength(600);
  expect(gathered(many((index) => `/${index}`))).toHaveLength(600);
});

test("a failure's log names what was missed", () => {
  const log =
    "Loaded /data/a\nFileNotFoundError: [Errno 2] No such file or directory: '/data/b'\ncat: /data/c: No such file or directory";
  expect(pathsMissedIn(log)).toEqual(["/data/b", "/data/c"]);
});

test.each([
  "HTTPConnectionPool(host='localhost', port=5000): [Errno 111] Connection refused",
  "curl: (7) Failed to connect to 127.0.0.1 port 5000",
  "tracking_uri: http://localhost:5000/api",
  "host: localhost\n  port: 5000",
  'connect(("localhost", 5000))',
])("%j names a port of this machine", (text) => {
  expect(localPortsIn(text)).toEqual([5000]);
});

test("any text gives absolute paths that it holds", () => {
  const texts = fc
    .array(fc.oneof(fc.string(), fc.constantFrom("/", "/data", '"', "{", "..", " ")))
    .map((parts) => parts.join(""));
  const property = fc.property(texts, (text) =>
    pathsNamedIn(text).every((path) => path.startsWith("/") && text.includes(path)),
  );
  expect(fc.check(property, { seed: 17, numRuns: 500 }).counterexample).toBeNull();
});
