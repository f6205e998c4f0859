import subprocess


def commit(folder):
    """Commits all but partita's state and the warehouse, in a new repository if there is none."""
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    add = ["add", "--", ".", ":(exclude,glob)**/.partita/**", ":(exclude,glob)**/*.duckdb"]
    for command in (["init", "-q"], add, [*identity, "commit", "-qm", "code"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
