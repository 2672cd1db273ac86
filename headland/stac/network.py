"""How patient to be with servers."""

from collections.abc import Callable
from dataclasses import dataclass

import tenacity

# A file that a server calls missing rarely comes back, so it gets fewer attempts.
_ATTEMPTS_IF_MISSING = 3


@dataclass(frozen=True)
class Network:
    timeout: float = 30.0  # Seconds of silence that end a request.
    # A read is about three requests. With a tenth of them failing, ten attempts lose two in 10⁶.
    retries: int = 9
    connections: int | None = None  # Requests at one time; None is as many as are useful.

    def retrying(
        self,
        may_pass: Callable[[BaseException], bool],
        is_missing: Callable[[BaseException], bool] = lambda error: False,
    ) -> tenacity.Retrying:
        """Attempts with backoff, for the errors that may pass. The last error is raised."""

        def give_up(state: tenacity.RetryCallState) -> bool:
            error = state.outcome.exception() if state.outcome else None
            missing = error is not None and is_missing(error)
            limit = min(self.retries + 1, _ATTEMPTS_IF_MISSING) if missing else self.retries + 1
            return state.attempt_number >= limit

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_pass),
            stop=give_up,
            wait=tenacity.wait_exponential(0.1, max=6) + tenacity.wait_random(0, 0.1),
            reraise=True,
        )
