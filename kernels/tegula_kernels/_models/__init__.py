"""Puts the kernels into other people's models.

table       an adapter for each known class, with the stand-ins of one file for each model
adapter     what an adapter is, and how a call goes through it
parts       where a module keeps the parameters of a kernel, and whether the kernel takes them
probe       checks that a stand-in computes what the installed version of the class does
switching   gives a module the stand-in, and takes it away
accelerate  chooses the modules, and says what it did
"""
