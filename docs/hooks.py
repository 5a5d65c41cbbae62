"""For MkDocs: the front page from the README, and a page of reference for each public module."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def exported(module):
    """The names in `__all__`, or else in the stub from which lazy-loader makes it."""
    return module.exports or [
        name
        for name, member in module.members.items()
        if member.is_alias and member.target_path.startswith("tprod.")
    ]


def reference():
    """Each public module's names, read from the source so that the site needs no torch."""
    package = griffe.load("tprod", search_paths=[ROOT])
    stub = (ROOT / "tprod/__init__.pyi").read_text("utf-8")
    modules = [package, *(package[name] for name in re.findall(r"from \. import (\w+)", stub))]
    return {x.path: [name for name in exported(x) if not x[name].is_module] for x in modules}


def on_config(config):
    pages = next(section["API"] for section in config.nav if "API" in section)
    pages += [{module: f"api/{module}.md"} for module in reference()]


def on_files(files, config):
    pages = {"index.md": (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")}
    for module, names in reference().items():
        entries = [f"::: {module}.{name}" for name in sorted(names, key=str.lower)]
        pages[f"api/{module}.md"] = "\n\n".join([f"# {module}", *entries])
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))


class PlainDocstrings(griffe.Extension):
    """Docstrings are written for help(): doctests have no fences, and `*tubes` is no emphasis."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            paragraphs = obj.docstring.value.split("\n\n")
            obj.docstring.value = "\n\n".join(map(as_markdown, paragraphs))


class WithoutStoredArguments(griffe.Extension):
    """`self.rank = rank` only repeats the signature."""

    def on_class_members(self, *, cls, **_):
        for name, member in list(cls.members.items()):
            is_attribute = not member.is_alias and member.is_attribute
            if is_attribute and not (member.docstring or member.annotation):
                cls.del_member(name)


def as_markdown(paragraph):
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    return re.sub(r"(`[^`]*`)|\*|(?<=‖)_", lambda found: found[1] or f"\\{found[0]}", paragraph)
