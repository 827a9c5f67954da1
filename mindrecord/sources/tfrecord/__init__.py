"""TFRecord files, read without TensorFlow.

``source`` declares and opens the format. ``framing`` cuts a file into records, and ``messages``
parses those. A first pass over all records makes a ``FeatureSurvey``; from that, a
``FeatureLayout`` chooses the fields, and turns records into batches.

It may import the shared modules of ``sources`` and all below, but no other family.
"""
