from .data.design import Design as Design
from .data.reading import read_trials as read_trials
from .errors import InputError as InputError

__version__: str
