"""The model of Yin, Cao, Sun and Davison (WSDM 2014). `fitting.fit` is the way in."""
