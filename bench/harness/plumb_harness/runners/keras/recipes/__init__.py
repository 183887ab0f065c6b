"""What a tuned variant uses in place of Keras's own: layers under the same names, and Adam's update.

A report gives a recipe's text as the lines to paste, so each must stand alone in a user's script.
Images have their channels last.
"""
