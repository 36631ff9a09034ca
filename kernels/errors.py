"""The errors that are Granum's own. Errors of shape, type and index are NumPy's."""


class SetupError(RuntimeError):
    """The machine or a setting keeps Granum from running. The message says what to do."""


class CompileError(RuntimeError):
    """The C++ compiler refused generated code."""


class GradientError(RuntimeError):
    """A gradient would miss a part of the program. The message says what to do."""


class WorkunitError(TypeError):
    """A workunit uses Python that cannot be translated. The message names its file and line."""
