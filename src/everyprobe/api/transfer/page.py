"""A transfer's report."""

import numpy as np

from everyprobe.api.audit import tables
from everyprobe.api.audit.composer import composer
from everyprobe.api.result import page_of
from everyprobe.api.transfer import wording
from everyprobe.api.transfer.result import Transfer
from everyprobe.report import phrases
from everyprobe.report.pages import render


@page_of.register
def page(result: Transfer) -> str:
    audits, domains = result.audits, result.domains
    homes = [audits[domain, domain] for domain in domains]
    trained, scored = result._worst_pair
    # A slider stands for the same weight in every domain. Its unit is that of the verdict's task,
    # unless the factor is constant where that is scored.
    typical = np.sqrt(np.mean([home._residuals.deviation**2 for home in homes], axis=0))
    there = audits[trained, scored]._residuals
    deviation = np.where(there.varying, there.deviation, typical)
    worst = audits[trained, scored]._outcome.worst_carried
    assert worst is not None
    tasks = {
        f"Worst from {trained} to {scored}": worst.task,
        f"Best in {trained}": audits[trained, trained]._outcome.every_task.tasks[:, -1],
    }
    presets = {
        label: homes[0]._by_name(task * deviation / np.linalg.norm(task * deviation))
        for label, task in tasks.items()
    }
    sliders = composer(
        {str(at): audit for at, audit in enumerate(audits.values())}, presets, deviation=deviation
    )
    settings = tables.shared_settings(homes[0])
    return render(
        "transfer.html",
        verdict=wording.verdict(result),
        subject=phrases.subject(result.inputs) if not result.layers else "",
        measure=wording.measure(result),
        domains=domains,
        trained=[*dict.fromkeys(pair[0] for pair in audits)],
        scores={pair: result._score(pair) for pair in audits},
        fates=result.fates,
        layers=wording.layer_table(result) if result.layers else None,
        composer=sliders | {"readouts": []},
        warnings=result.warnings,
        settings={
            **result.inputs,
            **{
                f"in {domain}": tables.evaluation(home)
                for domain, home in zip(domains, homes, strict=True)
            },
            **{
                name: settings[name] for name in ("intercept", "standardized", "seed", "everyprobe")
            },
        },
    )
