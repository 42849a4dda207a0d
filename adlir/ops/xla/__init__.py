"""Operations in JAX."""
