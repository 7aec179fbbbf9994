from decision.loading.cascade import first_alone
from decision.loading.options import ModelOptions


def test_the_first_model_alone_has_none_of_the_seconds_options():
    options = ModelOptions(model="a", precision="bf16", cascade_to="openai:b", cascade_below=0.7, url="u")
    assert first_alone(options) == ModelOptions(model="a", precision="bf16")
