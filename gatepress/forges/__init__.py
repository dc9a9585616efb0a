"""GitHub, GitLab and Gitea: where their APIs are, and their pull requests."""

from typing import Literal

ForgeName = Literal["github", "gitlab", "gitea"]
