"""Operations in PyTorch."""
