"""COCO, YOLO and Pascal VOC, which all become rows of a picture with its boxes, labels and masks."""
