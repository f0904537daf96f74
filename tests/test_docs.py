"""Runs the manual: each page's Python blocks in order, and its links."""

import re
from pathlib import Path

import numpy as np
import pytest
import xgboost

import transferboost_gpu as tb

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def rows(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(600, 5)).astype(np.float32)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=600) > 0.2 * seed).astype(int)


@pytest.mark.filterwarnings("ignore:Running on the CPU")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"tb": tb, "np": np, "__name__": "example"}
    for seed, suffix in enumerate(["", "_new", "_test"]):
        names[f"X{suffix}"], names[f"y{suffix}"] = rows(seed)
    names["model"] = xgboost.XGBClassifier(n_estimators=20, max_depth=4).fit(*rows(0))
    names["model"].save_model("model.ubj")

    for block in BLOCK.findall(text_of(page)):
        exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", text_of(ROOT / "README.md")))

    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
