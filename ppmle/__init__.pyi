from . import models as models
from .api.fitting import fit as fit
from .api.frameworks import compare as compare
from .api.frameworks import export as export
from .api.hypotheses import bootstrap_lr_test as bootstrap_lr_test
from .api.hypotheses import ic_table as ic_table
from .api.hypotheses import lr_test as lr_test
from .api.hypotheses import score_test as score_test
from .api.hypotheses import wald_test as wald_test
from .api.importing import from_numpyro as from_numpyro
from .api.importing import from_stan as from_stan
from .api.loading import load as load
from .api.simulation import simulate as simulate
from .comparison.ports import Port as Port
from .core.status import Status as Status
from .errors import InferenceError as InferenceError
from .errors import InputError as InputError
from .errors import ModelError as ModelError
from .errors import PpmleError as PpmleError
from .errors import PpmleWarning as PpmleWarning
from .results.bootstrap import Bootstrap as Bootstrap
from .results.comparison import Comparison as Comparison
from .results.fit import Fit as Fit
from .results.study import Study as Study

__version__: str
