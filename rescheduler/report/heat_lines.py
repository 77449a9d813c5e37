"""A plan's hot nodes in sentences."""

from rescheduler.planner import HOT_ANYWHERE, Plan


def heat_sentences(plan: Plan, most: int) -> list[str]:
    """Says when the `most` hottest nodes are hot, and which pods would be hot anywhere."""
    spells = plan.heat.spells if plan.heat else []
    lines = [f"{each}." for each in spells[:most]]
    if (rest := len(spells) - most) > 0:
        lines.append(f"... and {rest:,} more, which -o json lists.")
    runaways = [each for each in plan.refused if each.code == HOT_ANYWHERE]
    return lines + [f"{each.pod} stays: {each.reason}." for each in runaways[:most]]
