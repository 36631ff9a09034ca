"""Random numbers, the same for any count of ranks or threads.

After `seed`, and from `RandomState(seed)`, they are exactly NumPy's. From `default_rng`, and without a seed, each rank
draws only its share, which is far quicker.
"""

from ._generator import Generator as Generator
from ._generator import default_rng as default_rng
from ._global_state import of_shared_state as _shared
from ._global_state import seed as seed
from ._global_state import set_state as set_state
from ._legacy import RandomState as RandomState
from ._seeding import PCG64 as PCG64
from ._seeding import SeedSequence as SeedSequence

get_state = _shared(RandomState.get_state)
rand = _shared(RandomState.rand)
randn = _shared(RandomState.randn)
randint = _shared(RandomState.randint)
random = _shared(RandomState.random)
uniform = _shared(RandomState.uniform)
standard_normal = _shared(RandomState.standard_normal)
normal = _shared(RandomState.normal)
lognormal = _shared(RandomState.lognormal)
standard_exponential = _shared(RandomState.standard_exponential)
exponential = _shared(RandomState.exponential)
standard_gamma = _shared(RandomState.standard_gamma)
gamma = _shared(RandomState.gamma)
beta = _shared(RandomState.beta)
chisquare = _shared(RandomState.chisquare)
f = _shared(RandomState.f)
standard_t = _shared(RandomState.standard_t)
standard_cauchy = _shared(RandomState.standard_cauchy)
laplace = _shared(RandomState.laplace)
logistic = _shared(RandomState.logistic)
gumbel = _shared(RandomState.gumbel)
rayleigh = _shared(RandomState.rayleigh)
weibull = _shared(RandomState.weibull)
pareto = _shared(RandomState.pareto)
power = _shared(RandomState.power)
triangular = _shared(RandomState.triangular)
geometric = _shared(RandomState.geometric)
poisson = _shared(RandomState.poisson)
binomial = _shared(RandomState.binomial)
negative_binomial = _shared(RandomState.negative_binomial)
hypergeometric = _shared(RandomState.hypergeometric)
logseries = _shared(RandomState.logseries)
noncentral_chisquare = _shared(RandomState.noncentral_chisquare)
noncentral_f = _shared(RandomState.noncentral_f)
vonmises = _shared(RandomState.vonmises)
wald = _shared(RandomState.wald)
zipf = _shared(RandomState.zipf)
random_integers = _shared(RandomState.random_integers)
multinomial = _shared(RandomState.multinomial)
dirichlet = _shared(RandomState.dirichlet)
multivariate_normal = _shared(RandomState.multivariate_normal)
choice = _shared(RandomState.choice)
permutation = _shared(RandomState.permutation)
shuffle = _shared(RandomState.shuffle)
bytes = _shared(RandomState.bytes)
random_sample = ranf = sample = random
