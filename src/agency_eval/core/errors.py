"""The errors that users see. Each message gives the file, the place, the cause and a next step."""


class AgencyEvalError(Exception):
    """Base of every error that agency-eval raises on purpose."""

    exit_code = 3


class InputError(AgencyEvalError):
    """Bad usage or bad input, found before anything is spent."""

    exit_code = 2


class UnfinishedError(AgencyEvalError):
    """The job started but could not finish."""


class AgencyEvalWarning(UserWarning):
    """Something that the user should know, though the job goes on."""
