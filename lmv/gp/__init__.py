"""The Gaussian process behind the defaults: its terms, likelihoods, sampler and posterior."""
