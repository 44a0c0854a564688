"""Stated limits, well above real use. Input past one gets a quick `LimitError`."""

MAX_FORMULA_LENGTH = 200_000  # characters of a formula, prior or hypothesis
MAX_NESTING = 100  # parentheses, calls and operators inside one another
MAX_TERMS = 10_000  # terms of one formula, once expanded
MAX_EXPANSION_STEPS = 2_000_000  # products of terms tried while expanding one formula
MAX_SEQUENCE_LENGTH = 100_000  # values of a constant such as 1:10
MAX_DESIGN_COLUMNS = 10_000  # columns of one design matrix
MAX_FACTOR_LEVELS = 5_000  # levels of a factor that is a predictor; grouping factors have no limit
MAX_BASIS_SIZE = 500  # columns of a spline, lags of arma(), and levels of an ordered predictor
MAX_DEGREE = 25  # degree of poly() or bs()
MAX_CATEGORIES = 200  # categories of a response
MAX_FIT_BYTES = 64 * 2**30  # a saved fit, unpacked
MAX_FIT_EXPANSION = 100  # times its own size that a saved fit may unpack to,
SMALL_FIT_BYTES = 16 * 2**20  # unless it unpacks to less than this
MAX_CORRELATED_EFFECTS = 500  # group-level coefficients that share a correlation matrix
MAX_GROUP_EFFECTS = 2_000_000  # coefficients times levels of a group-level term with several coefficients
MAX_BY_LEVELS = 500  # levels of any by= factor or of thres(gr = ), and coefficients of mo() terms
MAX_SMOOTH_COVARIATES = 6
MAX_PENALTY_ORDER = 4  # m of a thin-plate smooth
MAX_TENSOR_COLUMNS = 2_000  # columns of a t2(), or of an s() over a factor
MAX_EXACT_GP_POINTS = 2_000  # distinct points of a gp() without k
MAX_SPECTRAL_AREAS = (
    5_000  # areas of an "escar", or of any car() for marginal likelihoods; rows of sar(), fcor()
)
MAX_SERIES_COVARIANCE = 1_000  # rows of one series under cosy() or cov = TRUE
MAX_UNSTRUCTURED_TIMES = 100  # distinct times of unstr()
MAX_SEARCHED_CATEGORIES = 12  # categories of a response for compare_trees
MAX_COMPONENTS = 30  # components of a mixture
