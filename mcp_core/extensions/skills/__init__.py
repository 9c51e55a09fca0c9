"""Skills: folders of instructions for an agent, whose files are served as resources (SEP-2640).

The list `skills` has an entry for each, with its front matter and the digest of every file. A server makes
it from a `Bundle` of files. A client holds it as a `Skill`, which verifies each file as it is read.
"""

from .serving import Bundle, directory, extension
from .skill import GET, IDENTIFIER, READ_DIRECTORY, SKILLS, Skill, SkillFile, SkillMismatch

__all__ = [
    "GET",
    "IDENTIFIER",
    "READ_DIRECTORY",
    "SKILLS",
    "Bundle",
    "Skill",
    "SkillFile",
    "SkillMismatch",
    "directory",
    "extension",
]
