"""The callbacks through which a sweep reports messages, warnings and progress."""

import os
import warnings
from pathlib import Path

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"


class ProgressListener:
    """The default listener, which prints nothing and issues Python warnings."""

    def on_message(self, message: str) -> None:
        """Receive an informational `message` for the user."""

    def on_warning(self, warning: Warning) -> None:
        """Report `warning`, attributed to the first caller outside wsnsim."""
        warnings.warn(warning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))

    def on_progress(self, completed_count: int, total_count: int) -> None:
        """Receive the `completed_count` out of `total_count` runs. Runs restored from the journal are excluded."""
