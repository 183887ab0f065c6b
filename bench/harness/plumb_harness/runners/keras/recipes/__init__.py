"""What a tuned variant uses in place of Keras's own: subclasses of its layers, under the same names, and Adam.

A report gives a recipe's text as the lines to paste, so each must stand alone in a user's script.
Images have their channels last.
"""
