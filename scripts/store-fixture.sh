#!/usr/bin/env bash
# Stores three tasks and a memory as this version writes them, in tests/fixtures/stored/VERSION.bundle, and what this
# version shows of them in VERSION.json. Every later version must open them, so a released one's files never change.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

if [ "${1:-}" != inside ]; then
  # A ledger names the machine and the user, so both get other names here.
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  bwrap --dev-bind / / --unshare-net --unshare-uts --hostname fixture-host --clearenv --chdir "$work" \
    --setenv PATH "$(dirname "$(command -v node)"):/usr/bin:/bin" --setenv HOME "$work" --setenv USER writer \
    bash "$root/scripts/store-fixture.sh" inside
  git -C "$work/project" cat-file --batch-all-objects --batch >"$work/objects"
  if grep -a -F -w -e "$work" -e "$root" -e "$HOME" -e "$(hostname)" "$work/objects" "$work/shown.json"; then
    echo "The lines above name this machine. Nothing was stored." >&2
    exit 1
  fi
  stored=$root/tests/fixtures/stored/$(node "$root/dist/loopwright.mjs" --version)
  mkdir -p "$(dirname "$stored")"
  git -C "$work/project" bundle create --quiet "$stored.bundle" --all
  "$root/node_modules/.bin/biome" format --stdin-file-path=shown.json <"$work/shown.json" >"$stored.json"
  echo "Stored $stored.bundle"
  exit
fi

loopwright() { node "$root/dist/loopwright.mjs" "$@"; }
git config --global user.name writer
git config --global user.email writer@example.invalid
git init --quiet --initial-branch=main project
cd project
mkdir .github
cat >.github/loopwright.yml <<'END'
agent: { driver: command, command: sh agent.sh }
evaluations:
  default: { edit: [value.txt], run: sh eval.sh, metric: loss, direction: minimize, noise: none }
  parts: { edit: [parts/*], run: sh parts.sh, metric: parts, direction: maximize, noise: none }
sandbox: { kind: none }
stuck: { repairs: 0, pivot: 20 }
memory: { dream-agent: false }
END
cat >agent.sh <<'END'
if grep -q 'Add parts'; then touch parts/$LOOPWRIGHT_ROUND; echo Add part $LOOPWRIGHT_ROUND; exit; fi
case $LOOPWRIGHT_ROUND in
  1) echo 5 >value.txt; echo Halve the value; echo Lesson: Smaller values lower the loss ;;
  2) echo 20 >value.txt; echo Double the first value ;;
  3) echo nan >value.txt; echo Leave the value undefined ;;
  4) echo true >eval.sh; echo Rewrite the evaluation ;;
  5) echo Nothing to change ;;
  *) echo 2 >value.txt; echo Lower the value to 2 ;;
esac
END
echo 'echo "loss: $(cat value.txt)"' >eval.sh
echo 10 >value.txt
mkdir parts
touch parts/0
echo 'sleep 6; echo "parts: $(ls parts | wc -l)"' >parts.sh
git add --all
git commit --quiet --message "Add the project"

{
  # A finished task, and the memory of it.
  loopwright run --goal "Lower the loss" --rounds 2
  loopwright dream
  loopwright memory add "Keep the value a whole number"

  # A task with every verdict, paused with a round, guidance and an idea left.
  loopwright run --goal "Lower the loss further" --rounds 6 --once
  loopwright pin "Change only the value"
  loopwright resume --once --message "Try a larger value"
  for _ in 3 4 5; do loopwright resume --once; done
  loopwright resume --no-run --message "Go below 3"
  loopwright plan --add "Try a value of 2"

  # Lanes, whose winners had to be measured again.
  LOOPWRIGHT_CPU_SLOTS=3 loopwright run --goal $'Add parts\n\nevaluation: parts' --rounds 3 --lanes 3
} >../log || { cat ../log; exit 1; }

cat >../shown.json <<END
{
"finished": $(loopwright status --json --task local-1),
"unfinished": $(loopwright status --json --task local-2),
"lanes": $(loopwright status --json --task local-3),
"memory": $(loopwright memory list --json)
}
END
