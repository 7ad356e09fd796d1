"""What a call is: a rule, a function to translate, an intrinsic, or Python to keep."""
