// Never run. Clang precompiles stanc's output for it, and so instantiates once the templates that most
// programs need. Its statements follow those of the tuned programs, since each type of expression counts. Each value
// must be used, or stanc drops its statement.
functions {
  real kernel(real x, data real a) {
    return -0.5 * (a + 1) * log1p(square((x - a) / a)) - a * log(x) + a / x + log1m(x) - log1p_exp(abs(x));
  }
  real kernel(array[] real x, data array[] real a) {
    return kernel(x[1], a[1]);
  }
}
data {
  int<lower=1> N;
  int<lower=0, upper=1> K;
  array[N] int<lower=1, upper=N> J;
  array[N] real arguments;
  vector[N] y;
  matrix[N, N] X;
  array[N] matrix[N, N] XY;
  array[N, N] vector[N] Z;
  real<lower=0> number;
}
transformed data {
  matrix[N, N] Xc = X - rep_matrix(y', N);
  matrix[N, N] design = append_col(ones_vector(N), X - rep_matrix(y', N));
  matrix[N, N] totals = rep_matrix(0, N, N);
  row_vector[N] bound_X;
  vector[N] to_first_row = one_hot_vector(N, 1);
  matrix[N, N] to_other_rows = append_row(zeros_row_vector(N), identity_matrix(N));
  matrix[N, N] after_reference = append_col(zeros_vector(N), identity_matrix(N));
  matrix[N, K] columns = X[ : , 1:K];
  totals[ : , 1] += design[1]';
  bound_X[1] = max(abs(design[ : , 1]));
}
parameters {
  real<lower=0> sigma;
  real<offset=number, multiplier=number> Intercept;
  vector<offset=y, multiplier=y>[N] b;
  matrix<offset=X, multiplier=X>[N, N] slopes;
  vector[N] v_bounded;
  vector[N] v_free;
  vector[N] scalars;
  vector[N] u;
}
transformed parameters {
  // Whitened coordinates and standardised effects.
  vector[N] r;
  vector[N] sds;
  matrix[N, N] rs;
  matrix[N, N] L;
  vector[N] coefficients;
  real log_weight = 0;
  {
    vector[N] bounded = y + X * v_bounded;
    vector[N] free = y + X * v_free + X * v_bounded;
    vector[N] moved = X * v_free + X * v_bounded;
    log_weight += dot_product(free, moved);
    for (k in 1:N) {
      real t = bounded[J[k]];
      bounded[J[k]] = y[k] + y[k] * sinh(log1p_exp(t)) * inv_logit(t);
      log_weight += log(cosh(t)) + log_inv_logit(t) + log1m_inv_logit(t);
    }
    sds = bounded[K:N];
    L = rep_matrix(0, N, N);
    L[K, K] = sds[K] * sqrt(sigma);
    // Coefficients that widen with the scales: as whole vectors, and for integrated effects by their elements.
    vector[N] weakening = inv(y + X * square(bounded));
    vector[N] widening = inv_sqrt(y + y .* weakening);
    vector[N] w_free = widening .* (u + X * v_bounded + widening .* (y - y .* weakening));
    free = y + X * w_free;
    moved = X * w_free + X * v_bounded;
    vector[N] each_weakening = inv(y + X * square(bounded));
    vector[N] each_widening = inv_sqrt(y + y .* each_weakening);
    vector[N] each_w = each_widening .* (scalars + X * sds + each_widening .* (y - y .* each_weakening));
    vector[N] each_free = y + X * each_w;
    coefficients = each_free[K:N];
    log_weight += sum(log(widening)) + sum(log(each_widening)) + each_free[K];
    r = free[K:N];
    log_weight += sum(r);
    vector[N] h = y - X * moved;
    h -= X * r;
    h -= y .* r[J];
    h -= csr_matrix_times_vector(N, N, y, J, J, r);
    vector[N] d = inv_sqrt(y + rep_vector(inv_square(sigma), N));
    vector[N] w = d .* h;
    vector[N] e = d .* (w + v_free);
    e = d .* (e + sigma * v_free);
    log_weight += sum(log(d)) - N * log(sigma) - 0.5 * sigma * dot_self(e);
    r = e;
    vector[N] l = d .* (y + rep_vector(sigma, N));
    l = l .* y;
    d = inv_sqrt(y + rep_vector(sigma, N) - l .* l);
    w = w .* (h[K:N]);
    w = d .* (h[K:N] - l .* w);
    e = d .* (w + v_free - l .* e);
    l = d .* (y + rep_vector(sigma, N) - l .* w);
    l = d .* (y - l .* w);
    d = inv_sqrt(y + rep_vector(sigma, N) - l .* l - w .* w);
    w = d .* (h[K:N] - l .* w - l .* w);
    e = d .* (w + u - l .* e - l .* e);
    e = d .* (w + sigma * u - l .* e);
    l = d .* (y + rep_vector(sigma, N) - l .* w - l .* w);
    l = d .* (y - l .* w - l .* w);
    d = inv_sqrt(y + rep_vector(sigma, N) - l .* l - w .* w - e .* e);
    w = d .* (h[K:N] - l .* w - l .* w - l .* w);
    e = d .* (w + u - l .* e - l .* e - l .* e);
    e = X * e;
    r[K:N] = e;
    log_weight += dot_product(e, w);
    rs[ : , 1] = sigma * e;
    rs[ : , 2] = e;
  }
}
model {
  // Priors whose numbers are data.
  array[N] real values;
  values[1] = sum(b[K:K]);
  values[2] = sum(sds[K:K]);
  values[3] = sum(block(slopes, K, K, 1, 1));
  target += kernel(values, arguments);

  // A textbook regression.
  y ~ normal_id_glm(Xc, sum(b), b, sigma);

  // Tallied rows.
  vector[N] log_mu = rep_vector(Intercept, N) + Xc * b + r[J];
  target += dot_product(y, log_mu) - dot_product(y, exp(log_mu));
  vector[N] plain_mu = rep_vector(Intercept, N) + Xc * b;
  vector[N] logit_mu = rep_vector(Intercept, N) + Xc * plain_mu + y;
  target += dot_self(square(logit_mu)) - dot_product(y, log(y + exp(logit_mu)));
  vector[N] log_overdispersion = log1p_exp(log_mu - rep_vector(log(sigma), N));
  target += dot_product(y, log_mu - log_overdispersion) + dot_product(y, log1p(y / sigma));

  // Rows split by kind: zero-inflation, and a predicted sigma.
  target += dot_product(y, log(ones_vector(N) + exp(logit_mu))) + dot_product(y, log1p_exp(logit_mu));
  vector[N] logits = logit_mu[J];
  vector[N] log_zero = -exp(logits);
  target += dot_product(y, log(logits + exp(log_zero))) + dot_product(y, logits + log1p_exp(log_zero - logits));
  target += dot_product(y, y .* logits + log_zero);
  vector[N] precision = square(exp(-logits));
  vector[N] squares = square(y - logits) + y;
  target += dot_product(y, precision .* squares);

  // Rows side by side with one effect, and a textbook multilevel regression.
  vector[N] effects = r[J] + rep_vector(Intercept, N);
  vector[N] eta = Z[1, 1] .* effects + log_mu[K:N];
  target += dot_product(Z[1, 1], log(Z[1, 1] + exp(eta))) + dot_self(square(y .* square(effects)));
  target += dot_product(y, abs(eta)) + dot_product(Z[1, 1], eta + Z[1, 1] .* log1p_exp(eta - effects));
  vector[N] fixed = X * b[K:N];
  eta = eta + fixed[K:N];
  vector[N] theta = y + y .* rep_vector(sum(eta), N) + X * b;
  y ~ normal_id_glm(Xc, rep_vector(Intercept, N) + r[J], theta, sigma);
  y ~ normal_id_glm(Xc, rep_vector(Intercept, N) + (columns * b + columns * r)[J], b, sigma);

  // Several effects for each level.
  matrix[N, N] by_record = rs[J] + diag_post_multiply(X, b[K:N]);
  eta = rows_dot_product(XY[1], by_record);
  eta = rep_vector(Intercept, N) + Xc * eta + rows_dot_product(X, rs[J]);
  target += sum(eta) + sum(X .* by_record) + dot_self(square(rows_dot_product(X, square(by_record))));

  // The vectorised softmax.
  matrix[N, N] B = to_first_row * b' + to_other_rows * slopes;
  target += sum(totals .* B);
  if (log_sum_exp(bound_X * abs(B)) < 1) {
    target += -sum(log(y + exp(design * B) * y));
  } else {
    real log_totals = 0;
    for (n in 1:N) {
      log_totals += log_sum_exp(design[n] * B * after_reference);
    }
    target += -log_totals;
  }

  // Sufficient statistics, and group effects integrated out.
  vector[N] contrast = -append_row(append_row(coefficients, sds), -1);
  target += dot_self(X * contrast) / square(sigma);
  vector[N] whole = zeros_vector(N);
  whole += contrast;
  vector[N] residuals = X * whole;
  array[N, N] vector[N] factor;
  vector[N] covariance = residuals[K:N];
  covariance -= factor[1, 1] .* factor[1, 2];
  factor[2, 1] = factor[1, 1] .* covariance;
  factor[2, 2] = inv_sqrt(covariance + sigma);
  target += sum(log(factor[2, 2]));
}
generated quantities {
  // Intercepts at zero, and integrated effects drawn back.
  real b_Intercept = sum(b) - dot_product(y, b);
  matrix[N, N] Cor = multiply_lower_tri_self_transpose(L);
  vector[N] b_Intercepts = b - slopes' * y;
  vector[N] loading = y * sigma / sigma;
  vector[N] precision = 1 + square(loading);
  vector[N] centre = loading .* (X * b) ./ precision / sigma;
  vector[N] drawn = sigma * to_vector(normal_rng(centre, inv_sqrt(precision)));
}
