from typing import Annotated

from gatepress.plugin import Kind, StepContext, Verdict


class NoPlaceholders(Kind):
    """Fails when a post still has a drafter's placeholder in it."""

    words: Annotated[list[str], "What gives an unfinished post away."]

    def run(self, step: StepContext) -> Verdict:
        problems = [
            f"{post}:{number}: {word} is a placeholder."
            for post in step.posts
            for number, line in enumerate(step.path(post).read_text("utf-8").splitlines(), 1)
            for word in self.words
            if word in line
        ]
        if problems:
            return Verdict("fail", problems[0], {"problems": problems}, remedy="Finish the post.")
        return Verdict("pass", "No post has a placeholder.", {"posts": step.posts})
