"""Score topic counts and priors on held-out documents, and recommend a count.

Each model learns nine tenths of the input, shuffled, and is scored on the rest.
"""

import argparse
import dataclasses
import itertools
import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nid_stream.cli import options
from nid_stream.config.commands import EvaluationSettings, PathSettings
from nid_stream.config.kafka import load_connection
from nid_stream.config.loading import load_model_settings, load_source_addresses
from nid_stream.config.model import ModelSettings
from nid_stream.config.reading import ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.evaluation.plot import plot_evaluation
from nid_stream.records.record import Record
from nid_stream.utils.figures import create_figure

if TYPE_CHECKING:
    from nid_stream.evaluation import Evaluation

logger = logging.getLogger(__name__)

_MODEL_SETTINGS = (
    *ModelSettings.get_declarations("refine", "damping", "seed", "stop_words"),
    *PathSettings.get_declarations("stop_words_file"),
)
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="as for run; Kafka and feeds are read once"
    )
    options.add_settings(parser, EvaluationSettings.get_declarations())
    parser.add_argument("--label-field", metavar="FIELD", help="a field to compare topics with")
    parser.add_argument(
        "--plot", metavar="FILE", type=Path, help=f"draw the scores to {', '.join(_PLOT_SUFFIXES)}"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    options.add_config_option(parser)
    options.add_settings(parser, _MODEL_SETTINGS, "the model")
    options.add_settings(parser, ReadOptions.get_declarations(), "reading")


def run(arguments: argparse.Namespace) -> None:
    config_file = options.read_config_file(arguments)
    addresses = load_source_addresses(arguments.sources, config_file)
    evaluation_settings = options.load_settings(EvaluationSettings, arguments)
    model_settings = load_model_settings(vars(arguments), config_file)
    read_options = options.load_settings(ReadOptions, arguments, config_file)
    if arguments.label_field:
        read_options = dataclasses.replace(
            read_options, id_field=arguments.label_field, id_is_label=True
        )
    if arguments.plot:
        _validate_plot_path(arguments.plot)

    from nid_stream.evaluation import evaluate, hold_out
    from nid_stream.sources import read_records

    kafka_options = {"connection": load_connection(config_file)}
    records = _iter_valid_records(read_records(addresses, read_options, kafka=kafka_options))
    labels = None
    if arguments.label_field:
        records, label_records = itertools.tee(records)
        labels = (record.id for record in label_records)
    dataset = hold_out(
        records,
        labels,
        max_documents=evaluation_settings.max_documents,
        stop_words=model_settings.stop_words,
        seed=model_settings.seed,
    )
    if arguments.label_field and not any(dataset.labels):
        raise NidStreamError(f"no held-out record has a value for {arguments.label_field}")
    sizes = {
        "read": dataset.read,
        "training": dataset.training.shape[0],
        "held_out": dataset.held_out.shape[0],
    }
    logger.info(
        "read %s documents: learning %s, holding out %s", *map("{:,}".format, sizes.values())
    )
    evaluation = evaluate(
        dataset,
        topic_counts=evaluation_settings.topic_counts,
        priors=evaluation_settings.priors,
        refine=model_settings.refine,
        damping=model_settings.damping,
        seed=model_settings.seed,
    )
    if arguments.json:
        print(json.dumps({"documents": sizes, **evaluation.to_dict()}, indent=2))
    else:
        _print_table(evaluation)
    if arguments.plot:
        plot_evaluation(evaluation, arguments.plot)


def _validate_plot_path(path: Path) -> None:
    """Check `path` and the Matplotlib import before the slow evaluation starts."""
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise NidStreamError(f"--plot must end in {', '.join(_PLOT_SUFFIXES)}, not {path.name!r}")
    if not path.parent.is_dir():
        raise NidStreamError(f"--plot: there is no directory {path.parent}")
    create_figure(1, 1)


def _iter_valid_records(items: Iterable[Any]) -> Iterator[Record]:
    rejected_count, first_error = 0, ""
    for count, item in enumerate(items, 1):
        if isinstance(item, Record):
            yield item
        else:
            rejected_count += 1
            first_error = first_error or f"{item.location}: {item.reason}"
        if count % 50_000 == 0:
            logger.info("read %s records", f"{count:,}", extra={"progress": True})
    if rejected_count:
        logger.warning("rejected %s records, the first at %s", f"{rejected_count:,}", first_error)


def _print_table(evaluation: Evaluation) -> None:
    rows = [["topics", "prior", "perplexity", "own prior", "PMI", "NPMI", "diversity", "NMI"]]
    for trial in evaluation.trials:
        perplexity, *other_scores = dataclasses.astuple(trial.scores)
        count_suffix = "" if trial.found == trial.n_topics else f" ({trial.found} found)"
        family_suffix = "" if trial.prior == trial.fitted_family else f" ({trial.fitted_family})"
        rows.append(
            [
                f"{trial.n_topics}{count_suffix}",
                f"{trial.prior}{family_suffix}",
                f"{perplexity:,.0f}",
                f"{trial.own_perplexity:,.0f}",
                *(f"{score:.3f}" for score in other_scores if score is not None),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    for row in rows:
        cells = (
            cell.ljust(width) if column_index < 2 else cell.rjust(width)
            for column_index, (cell, width) in enumerate(zip(row, widths, strict=False))
        )
        print("  ".join(cells))
    print(f"\nRecommended: --topics {evaluation.recommended} ({evaluation.reason}).")
