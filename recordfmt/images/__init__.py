"""Transforms that decode, crop and resize images in one step, for the `images` argument of `rf.open`.

    from recordfmt import images

    train = rf.open("train", images=images.RandomResizedCrop(224, flip=True))
    train.take([0, 1])["image"]  # uint8 [2, 224, 224, 3]

Of a JPEG they decode only the part that the crop needs, and no more finely than the result needs. They are at full
speed with the extra `images`.
"""

from recordfmt.images.masks import Follow
from recordfmt.images.transforms import CenterCrop, RandomResizedCrop, Resize, Upright

__all__ = ["CenterCrop", "Follow", "RandomResizedCrop", "Resize", "Upright"]
