from .data.design import Design as Design
from .data.reading import read_trials as read_trials
from .data.trials import split_participants as split_participants
from .errors import InputError as InputError
from .estimation.api import log_likelihood as log_likelihood
from .estimation.api import predict as predict
from .estimation.api import predict_confidence as predict_confidence
from .estimation.api import simulate as simulate
from .estimation.fitting import fit as fit
from .estimation.result import Fit as Fit
from .estimation.result import load_fit as load_fit
from .observers.belief import Belief as Belief
from .observers.dynamic import DynamicObserver as DynamicObserver
from .observers.dynamic import StaticObserver as StaticObserver
from .observers.grid import Grid as Grid
from .observers.grid_posterior import GridPosterior as GridPosterior
from .observers.parameters import Parameter as Parameter
from .observers.plugins import Latency as Latency
from .observers.plugins import LocationPrior as LocationPrior
from .observers.plugins import Readout as Readout
from .observers.plugins import Rule as Rule
from .observers.sampling import SamplingObserver as SamplingObserver

__version__: str
