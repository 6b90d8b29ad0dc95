void scale(float *out, const float *in, int n);
