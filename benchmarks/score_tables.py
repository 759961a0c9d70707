"""Write the tables of docs/scores.md from scores.csv and published_scores.csv: `score_tables.py`."""

import csv
import re
import statistics
from pathlib import Path

from jaxenv.catalog.resolve import resolve
from jaxenv.core.struct import field_values
from jaxenv.training import PPOConfig
from jaxenv.training.hardware import Hardware
from jaxenv.training.tuned import scaled_to

SCORES = Path(__file__).with_name("scores.csv")
PUBLISHED = Path(__file__).with_name("published_scores.csv")
PAGE = Path(__file__).parents[1] / "docs/scores.md"
LAPTOP = Hardware(accelerator=False, num_devices=8)
_HALF_OF_THE_MOST = 500  # Of a Control Suite task's return.
Row = dict[str, str]


def read(path: Path) -> list[Row]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def published() -> dict[str, Row]:
    return {row["env"]: row for row in read(PUBLISHED)}


def settings_of(env_id: str, hardware: Hardware = LAPTOP) -> str:
    """The task's settings that differ from PPO's defaults."""
    config, num_envs = scaled_to(hardware, resolve(env_id, {}))
    usual = field_values(PPOConfig())
    own = {name: value for name, value in field_values(config).items() if value != usual[name]}
    return " ".join(f"{name}={value}".replace(" ", "") for name, value in {"num_envs": num_envs, **own}.items())


def runs_of(env_id: str, hardware: Hardware = LAPTOP) -> list[Row]:
    """All that were trained with today's settings."""
    wanted = env_id, settings_of(env_id, hardware)
    return [row for row in read(SCORES) if (row["env"], row["settings"]) == wanted]


def verdict(env_id: str, runs: list[Row]) -> str:
    """The name of the task's table. The page states these rules."""
    median, ppo = statistics.median(float(run["return"]) for run in runs), float(published()[env_id]["ppo"] or 0)
    if not env_id.startswith("dm_control/"):
        return "gymnasium"
    if "lqr" in env_id:  # Doing nothing earns half of the most.
        return "learned" if median >= (_HALF_OF_THE_MOST + float(published()[env_id]["other"])) / 2 else "not learned"
    if median >= _HALF_OF_THE_MOST:
        return "learned"
    return "in part" if median >= max(100, 1.5 * ppo) else "not learned"


def _number(text: str) -> str:
    return f"{float(text):,.0f}" if abs(float(text)) >= 100 else f"{float(text):.1f}"


def _name(env_id: str) -> str:
    return env_id.removeprefix("dm_control/").removesuffix("-v0")


def _cells(env_id: str, runs: list[Row]) -> list[str]:
    others, checked = published()[env_id], [run for run in runs if run["original"]]
    return [
        _name(env_id),
        " / ".join(_number(run["return"]) for run in runs),
        " / ".join(f"{_number(run['original'])} ± {_number(run['original_error'])}" for run in checked),
        f"{int(runs[0]['steps']) / 1e6:g}M",
        runs[0]["cpu_seconds"],
        others["ppo"] and f"{_number(others['ppo'])} ({others['ppo_steps']})",
        others["other"] and f"{_number(others['other'])} ({others['other_method']})",
    ]


def tables() -> dict[str, str]:
    """The text for each pair of markers on the page."""
    columns = ["Task", "Each seed's return", "In the original", "Steps", "CPU-seconds", "Published PPO", "Another"]
    rows = {name: [columns, ["---"] * len(columns)] for name in ("gymnasium", "learned", "in part", "not learned")}
    untried = []
    for env_id in published():
        if runs := runs_of(env_id):
            rows[verdict(env_id, runs)].append(_cells(env_id, runs))
        else:
            untried.append(_name(env_id))
    texts = {name: "\n".join(f"| {' | '.join(row)} |" for row in table) for name, table in rows.items()}
    return texts | {"untried": f"{', '.join(untried) or 'None'}."}


def page() -> str:
    texts = tables()
    between_markers = re.compile(r"(<!-- scores: (.+?) -->).*?(<!-- end -->)", re.DOTALL)
    return between_markers.sub(lambda found: f"{found[1]}\n\n{texts[found[2]]}\n\n{found[3]}", PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
