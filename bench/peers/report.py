"""The results as Markdown tables and as a chart."""

from pathlib import Path
from statistics import geometric_mean

from peers.measure import Result

# A row this close to the floor cannot gain much, whatever the peers do.
NEAR_FLOOR = 0.8


def _groups(results: list[Result]) -> dict[str, list[Result]]:
    names = dict.fromkeys(row.group for row in results)
    return {name: [row for row in results if row.group == name] for name in names}


def lead_text(value: float) -> str:
    return f"{value:.1f}x" if value >= 1 else f"**{value:.2f}x**"


def _ms(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e3:.3g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(header) - 1), *lines[1:]])


def summary(results: list[Result]) -> str:
    rows = []
    for name, group in _groups(results).items():
        far = [row.lead for row in group if row.share_of_floor < NEAR_FLOOR]
        rows.append(
            [
                name,
                f"{geometric_mean(row.share_of_floor for row in group):.0%}",
                lead_text(geometric_mean(row.lead for row in group)),
                f"{lead_text(geometric_mean(far))} ({len(far)} of {len(group)})" if far else "",
                lead_text(min(row.lead for row in group)),
                lead_text(min(row.allocating_lead for row in group)),
            ]
        )
    header = [
        "Geometric means",
        "Share of floor",
        "Lead",
        f"Lead of rows under {NEAR_FLOOR:.0%} of floor",
    ]
    return table([*header, "Least lead", "Least lead, allocating"], rows)


def details(results: list[Result]) -> str:
    tables = []
    for name, group in _groups(results).items():
        peers = list(dict.fromkeys(peer for row in group for peer in row.peers))
        header = [
            f"{name} (ms)",
            "Tenon",
            "GB/s",
            "Share of floor",
            "Lead",
            "Allocating",
            "Its lead",
        ]
        rows = [
            [
                row.name,
                _ms(row.preallocated),
                f"{row.floor_bytes / row.preallocated / 1e9:.1f}",
                f"{row.share_of_floor:.0%}",
                lead_text(row.lead),
                _ms(row.allocating),
                lead_text(row.allocating_lead),
                *(_ms(row.peers.get(peer)) for peer in peers),
            ]
            for row in group
        ]
        tables.append(table(header + peers, rows))
    return "\n\n".join(tables)


def dense_tables(results: list[Result]) -> str:
    """Against the peak and each peer in turn, for rows that arithmetic bounds."""
    peers = list(dict.fromkeys(peer for row in results for peer in row.peers))

    def ratio(value: float) -> str:
        return f"{value:.2f}x" if value >= 0.97 else f"**{value:.2f}x**"

    def leads(rows: list[Result], peer: str) -> list[float]:
        return [row.peers[peer] / row.preallocated for row in rows if peer in row.peers]

    means, tables = [], []
    for name, group in _groups(results).items():
        means.append([name, f"{geometric_mean(row.share_of_floor for row in group):.0%}"])
        for found in (leads(group, peer) for peer in peers):
            means[-1] += [ratio(geometric_mean(found)), ratio(min(found))] if found else ["", ""]
        rows = [
            [
                row.name,
                _ms(row.preallocated),
                f"{row.flops / row.preallocated / 1e9:.0f}",
                f"{row.share_of_floor:.0%}",
                *("".join(map(ratio, leads([row], peer))) for peer in peers),
            ]
            for row in group
        ]
        header = [name, "ms", "GFLOP/s", "Share of peak", *(f"Lead over {x}" for x in peers)]
        tables.append(table(header, rows))
    header = [word for peer in peers for word in (f"Lead over {peer}", "Least")]
    peak = geometric_mean(row.flops / row.floor for row in results) / 1e9
    overview = table(["Geometric means", "Share of peak", *header], means)
    return "\n\n".join([f"The peak was {peak:.0f} GFLOP/s.", overview, *tables])


def draw_chart(results: list[Result], title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "tenon"})
    figure = Figure(figsize=(9, 1.1 + 0.19 * len(results)), layout="constrained")
    leads, shares = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    names = [row.name for row in results]
    colours = ["#2b6cb0" if row.lead >= 1 else "#c53030" for row in results]

    bars = leads.barh(names, [row.lead - 1 for row in results], left=1, color=colours)
    leads.bar_label(bars, [f"{row.lead:.1f}x" for row in results], padding=3)
    leads.set_xscale("log", base=2)
    leads.set_xlim(
        min(0.8, *(row.lead / 1.3 for row in results)), max(2, *(row.lead * 1.4 for row in results))
    )
    leads.xaxis.set_major_formatter("{x:g}x")
    leads.axvline(1, color="black", linewidth=0.8)
    leads.set_title("Lead over the fastest peer")

    bars = shares.barh(names, [100 * row.share_of_floor for row in results], color="#a0aec0")
    shares.bar_label(bars, fmt="%.0f%%", padding=3)
    shares.set_xlim(0, 125)
    shares.set_title("Share of floor")

    leads.set_ylim(len(results) - 0.4, -0.6)
    for axes in (leads, shares):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
