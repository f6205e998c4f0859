"""The retry policy, which Prefect's tasks and plain calls share: transient errors only, three more times."""

import random
import time

from partita.tasks.attempts import AttemptResult, Work

RETRY_DELAYS_SECONDS = (1.0, 2.0, 4.0)
RETRY_JITTER = 0.2
"""Each delay varies by up to this share, so that jobs which failed together do not retry together."""


def with_retries(work: Work) -> AttemptResult:
    result = work.attempt()
    for delay in RETRY_DELAYS_SECONDS:
        if result.transient:
            time.sleep(delay * random.SystemRandom().uniform(1 - RETRY_JITTER, 1 + RETRY_JITTER))
            result = work.attempt()
    return result
