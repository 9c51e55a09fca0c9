"""Folders of skills for tests."""

URI = "skill://refunds/SKILL.md"


def main(name, body="Be kind.\n"):
    return f"---\nname: {name}\ndescription: About {name}\nreviewed: no\n---\n{body}".encode()


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def refunds(folder, word="kind"):
    """A skill as a Windows editor saves it, with a binary file and a name that needs escaping."""
    files = {
        "SKILL.md": b"\xef\xbb\xbf" + main("refunds", f"Be {word}.\n").replace(b"\n", b"\r\n"),
        "forms/café menu.md": word.encode(),
        "logo.png": b"\x89PNG\xff\x00",
    }
    write(folder / "refunds", files)
    return files
