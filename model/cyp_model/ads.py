"""What is known of an ad besides its clicks."""

from typing import Annotated

from msgspec import Meta, Struct

from cyp_model.limits import MAX_ID_LENGTH, MAX_TEXT_LENGTH

Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Label = Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | int
AdId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int


class Ad(Struct, frozen=True, cache_hash=True, omit_defaults=True, gc=False):
    """A field that is absent or null keeps its stored value. Other fields are ignored."""

    title: Text | None = None
    body: Text | None = None
    domain: Text | None = None
    ad_group: Label | None = None
    campaign: Label | None = None
    account: Label | None = None
    keyword: Text | None = None
    match_type: Label | None = None
    category: Label | None = None


AD_FIELDS = Ad.__struct_fields__
