import { countRequests, MAX_REQUESTS } from "../system/long-task.ts";

// Requests to GitHub's API in one whole round, early and late in a task. It needs the rig: bash tests/rig/install.sh
// They are counted at the rig's door, from one dispatch to the next. A quiet round makes one GraphQL query, the
// dispatch, the check, the status comment and the pull request's body. Each author of a new comment adds a request for
// their rights, and a writer's comment one more for the events. A controller or a poll that looks at the task
// meanwhile makes requests of its own, which are not counted.

for (const [number, comments] of [
  [10, 12],
  [500, 300],
]) {
  for (const [index, round] of (await countRequests(number, comments)).entries()) {
    const { requests, gitRequests } = round;
    const kind = index === 0 ? "quiet" : "with three new comments";
    console.log(
      `Round ${round.number}, ${comments} comments, ${kind}: ${requests.length} to the API, ${gitRequests} by git`,
    );
    for (const request of requests) console.log(`  ${request}`);
    if (requests.length > MAX_REQUESTS || !round.hadPin) process.exitCode = 1;
    if (!round.hadPin) console.log("Its brief lacks the pinned guidance.");
  }
}
