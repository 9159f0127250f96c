"""How a rival decoder is fed: the prefix apart, and the rest of the prompts sorted by length."""

import functools

import numpy as np

from bench.harness import sorted_batches
from bench.harness.decoder_jobs import Job, Tokens
from bench.harness.workload import Results, Variant, timed
from bench.rivals.decoders import Build, Group, flattened


def groups_of(job: Job, texts: list[str], reuses_text: bool) -> tuple[Tokens, list[Group]]:
    """The prefix, and what follows it in each row's prompts or in each prompt alone."""
    rows = job.prompts(texts)
    prefix = job.prefix(rows)
    groups = [[prompt[len(prefix) :] for prompt in row] for row in rows]
    return prefix, groups if reuses_text else [[prompt] for row in groups for prompt in row]


def tokens_to_compute(job: Job, texts: list[str], reuses_text: bool) -> list[int]:
    """For each row."""
    return [len(flattened(groups_of(job, [text], reuses_text)[1])) for text in texts]


def variant(job: Job, build: Build, tokens: int) -> Variant:
    cores = job.workload.threads
    lanes, threads = (1, cores) if build.all_cores else (cores, 1)
    each = map if build.all_cores else sorted_batches.lanes(lanes).map

    def predict(texts: list[str]) -> Results:
        prefix, groups = groups_of(job, texts, build.reuses_text)
        lengths = [len(flattened([group])) for group in groups]
        batches = sorted_batches.cut(lengths, tokens, lanes, pads=build.pads)
        run = functools.partial(build.run, prefix, threads=threads)
        outputs = np.concatenate(list(each(run, ([groups[i] for i in b] for b in batches))))
        by_group = outputs.reshape(len(groups), -1)[np.argsort(np.concatenate(batches))]
        return job.results(by_group.reshape(outputs.shape))

    sharing = "all cores on a batch" if build.all_cores else "a batch a core"
    settings = f"{build.description}; {tokens} tokens, {sharing}"
    return Variant(settings, "fp32" if build.number_format == "fp32" else "16-bit", timed(predict))
