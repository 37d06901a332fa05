"""The model of Yin, Cao, Sun and Davison (WSDM 2014). `fitting` is the way in."""
