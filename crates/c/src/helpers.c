/* The functions that an exported header may need. Each is one paragraph, calls only earlier ones,
 * and has a dollar sign for the prefix. Only integer actions use double precision, which small
 * processors have to emulate. */

static inline int $_finite(const float *x, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (!(fabsf(x[i]) <= 3.40282347e38f)) return 0;
    return 1;
}

/* NaN stays NaN, so that it reaches the output and is reported. */
static inline float $_clamp(float x, float low, float high) {
    return x < low ? low : x > high ? high : x;
}

/* The runtime's ratio of polynomials, which needs no call into the maths library. */
static inline float $_tanh(float x) {
    const float q = x * x < 81.0f ? x * x : 81.0f;
    const float above = (((1.3419825e-8f * q + 2.0661264e-5f) * q + 3.498996e-3f) * q + 0.1338398f) * q + 1.0f;
    const float below = (((7.8047304e-7f * q + 3.2910385e-4f) * q + 2.5890207e-2f) * q + 0.467173f) * q + 1.0f;
    return $_clamp(x * above / below, -1.0f, 1.0f);
}

/* The logistic function. */
static inline float $_gate(float x) {
    return 0.5f * $_tanh(0.5f * x) + 0.5f;
}

static inline float $_softplus(float x) {
    return (x > 0.0f ? x : 0.0f) + log1pf(expf(-fabsf(x)));
}

/* The place of the greatest number; the first, if several are equal. */
static inline int32_t $_best(const float *x, int32_t count) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++)
        if (x[i] > x[best]) best = i;
    return best;
}

/* Returns 0 if there is no such choice. */
static inline int $_one_hot(int64_t choice, int64_t first, int32_t count, float *y) {
    if (choice < first || choice >= first + count) return 0;
    for (int32_t i = 0; i < count; i++) y[i] = first + i == choice ? 1.0f : 0.0f;
    return 1;
}

/* A column has its mean, what rounding took from that, its spread and its clip. With the second, a
 * large mean costs no precision. */
static inline void $_normalize(const float *column, float *x, int32_t count) {
    for (int32_t i = 0; i < count; i++, column += 4) {
        const float y = (x[i] - column[0] - column[1]) / column[2];
        x[i] = y > column[3] ? column[3] : y > -column[3] ? y : -column[3];
    }
}

/* Joins frames of count numbers along their last axis, whose length is width. */
static inline void $_stack(const float *frames, float *y, int32_t depth, int32_t count, int32_t width) {
    for (int32_t line = 0; line < count; line += width)
        for (int32_t frame = 0; frame < depth; frame++)
            for (int32_t i = 0; i < width; i++) *y++ = frames[frame * count + line + i];
}

/* Adds x times w to y, where the numbers of x lie gap apart. Eight sums at a time share each load of
 * x and each turn of the loop. */
static inline void $_accumulate(const float *x, int32_t gap, const float *w, float *y, int32_t inputs,
        int32_t outputs) {
    const int32_t eights = outputs - outputs % 8;
    for (int32_t o = 0; o < eights; o += 8) {
        float a = 0.0f, b = 0.0f, c = 0.0f, d = 0.0f, e = 0.0f, f = 0.0f, g = 0.0f, h = 0.0f;
        const float *from = x, *row = w + o;
        /* It ends before the pointers move, since they may not pass their arrays' ends. */
        for (int32_t left = inputs;; from += gap, row += outputs) {
            a += *from * row[0], b += *from * row[1], c += *from * row[2], d += *from * row[3];
            e += *from * row[4], f += *from * row[5], g += *from * row[6], h += *from * row[7];
            if (--left == 0) break;
        }
        y[o] += a, y[o + 1] += b, y[o + 2] += c, y[o + 3] += d;
        y[o + 4] += e, y[o + 5] += f, y[o + 6] += g, y[o + 7] += h;
    }
    for (int32_t o = eights; o < outputs; o++) {
        float sum = 0.0f;
        for (int32_t i = 0; i < inputs; i++) sum += x[i * gap] * w[i * outputs + o];
        y[o] += sum;
    }
}

/* w has a row for each input, and then the bias. */
static inline void $_dense(const float *w, const float *x, float *y, int32_t items, int32_t inputs,
        int32_t outputs) {
    for (int32_t item = 0; item < items; item++, x += inputs, y += outputs) {
        for (int32_t o = 0; o < outputs; o++) y[o] = w[inputs * outputs + o];
        $_accumulate(x, 1, w, y, inputs, outputs);
    }
}

/* The products of pairs of matrices. All of the left ones together have items rows. */
static inline void $_products(const float *a, const float *b, float *y, int32_t items, int32_t rows,
        int32_t depth, int32_t columns) {
    for (int32_t item = 0; item < items; item++, a += depth, y += columns) {
        for (int32_t o = 0; o < columns; o++) y[o] = 0.0f;
        $_accumulate(a, 1, b + item / rows * depth * columns, y, depth, columns);
    }
}

/* Returns 0 if a number of x names no row. */
static inline int $_embed(const float *w, const float *x, float *y, int32_t items, int32_t rows, int32_t width) {
    for (int32_t item = 0; item < items; item++) {
        if (!(x[item] >= 0.0f && x[item] < (float)rows)) return 0;
        const int32_t row = (int32_t)x[item];
        if ((float)row < x[item]) return 0;
        for (int32_t i = 0; i < width; i++) *y++ = w[row * width + i];
    }
    return 1;
}

/* The grids from and to are a height, a width and channels. The window is a kernel, a stride, a
 * padding and a dilation, each for rows and for columns. y has its channels last. */
static inline void $_convolve(const float *w, const float *x, float *y, const int32_t *from, const int32_t *to,
        const int32_t *window, int channels_first) {
    const int32_t channels = from[2], filters = to[2], taps = window[0] * window[1];
    const int32_t pitch = channels_first ? 1 : channels, gap = channels_first ? from[0] * from[1] : 1;
    for (int32_t place = 0; place < to[0] * to[1]; place++, y += filters) {
        const int32_t top = place / to[1] * window[2] - window[4], left = place % to[1] * window[3] - window[5];
        for (int32_t o = 0; o < filters; o++) y[o] = w[taps * channels * filters + o];
        for (int32_t tap = 0; tap < taps; tap++) {
            const int32_t row = top + tap / window[1] * window[6], column = left + tap % window[1] * window[7];
            if (row < 0 || row >= from[0] || column < 0 || column >= from[1]) continue;
            $_accumulate(x + (row * from[1] + column) * pitch, gap, w + tap * channels * filters, y, channels, filters);
        }
    }
}

/* The grids from and to are a height, a width and channels. The window is a kernel, a stride and a
 * padding, each for rows and for columns. Padding is never the greatest, and is zeros in a mean. */
static inline void $_pool(const float *x, float *y, const int32_t *from, const int32_t *to, const int32_t *window,
        int is_mean) {
    const int32_t channels = from[2];
    const float share = 1.0f / ((float)window[0] * (float)window[1]);
    for (int32_t place = 0; place < to[0] * to[1]; place++, y += channels) {
        const int32_t top = place / to[1] * window[2] - window[4], left = place % to[1] * window[3] - window[5];
        for (int32_t c = 0; c < channels; c++) y[c] = is_mean ? 0.0f : -INFINITY;
        for (int32_t row = top < 0 ? 0 : top; row < top + window[0] && row < from[0]; row++)
            for (int32_t column = left < 0 ? 0 : left; column < left + window[1] && column < from[1]; column++)
                for (int32_t c = 0; c < channels; c++) {
                    const float value = x[(row * from[1] + column) * channels + c];
                    if (is_mean) y[c] += value * share;
                    else if (value > y[c] || isnan(value)) y[c] = value;
                }
    }
}

static inline void $_softmax(const float *x, float *y, int32_t items, int32_t width) {
    for (int32_t item = 0; item < items; item++, x += width, y += width) {
        const float greatest = x[$_best(x, width)];
        float total = 0.0f;
        for (int32_t i = 0; i < width; i++) total += y[i] = expf(x[i] - greatest);
        for (int32_t i = 0; i < width; i++) y[i] /= total;
    }
}

/* A layer norm if it centers, whose shifts follow its scales in w, and otherwise an RMS norm. */
static inline void $_norm(const float *w, const float *x, float *y, int32_t items, int32_t width, float epsilon,
        int centers) {
    for (int32_t item = 0; item < items; item++, x += width, y += width) {
        float mean = 0.0f, squares = 0.0f;
        for (int32_t i = 0; centers && i < width; i++) mean += x[i];
        mean /= (float)width;
        for (int32_t i = 0; i < width; i++) squares += (x[i] - mean) * (x[i] - mean);
        const float scale = 1.0f / sqrtf(squares / (float)width + epsilon);
        for (int32_t i = 0; i < width; i++) y[i] = (x[i] - mean) * scale * w[i] + (centers ? w[width + i] : 0.0f);
    }
}

/* a and b are what the input and the earlier output give the gates. A state is the output and the cell. */
static inline void $_lstm(const float *a, const float *b, const float *before, float *after, int32_t size) {
    for (int32_t i = 0; i < size; i++, a++, b++) {
        const float kept = $_gate(a[size] + b[size]) * before[size + i];
        after[size + i] = kept + $_gate(a[0] + b[0]) * $_tanh(a[2 * size] + b[2 * size]);
        after[i] = $_gate(a[3 * size] + b[3 * size]) * $_tanh(after[size + i]);
    }
}

/* a and b are what the input and the earlier output give the gates. */
static inline void $_gru(const float *a, const float *b, const float *before, float *after, int32_t size) {
    for (int32_t i = 0; i < size; i++, a++, b++) {
        const float fresh = $_tanh(a[2 * size] + $_gate(a[0] + b[0]) * b[2 * size]);
        after[i] = fresh + $_gate(a[size] + b[size]) * (before[i] - fresh);
    }
}

/* The expected return, from logits over some returns. */
static inline float $_expect(const float *logits, const float *returns, int32_t atoms) {
    const float greatest = logits[$_best(logits, atoms)];
    float total = 0.0f, sum = 0.0f;
    for (int32_t i = 0; i < atoms; i++) {
        const float share = expf(logits[i] - greatest);
        total += share;
        sum += share * returns[i];
    }
    return sum / total;
}

static inline int $_are_bits(const float *x, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (x[i] != 0.0f && x[i] != 1.0f) return 0;
    return 1;
}

/* Returns 0 if no choice is allowed. */
static inline int $_mask_choice(const float *mask, float *logits, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (mask[i] < 1.0f) logits[i] = -INFINITY;
    return mask[$_best(mask, count)] > 0.0f;
}

/* A bit has two entries, which allow its 0 and its 1. Returns 0 if some bit may be neither. */
static inline int $_mask_bits(const float *mask, float *logits, int32_t count) {
    for (int32_t i = 0; i < count; i++, mask += 2) {
        if (mask[0] + mask[1] < 1.0f) return 0;
        if (mask[0] + mask[1] < 2.0f) logits[i] = mask[1] - mask[0];
    }
    return 1;
}

/* The bounds are halved first, so that their difference cannot overflow. */
static inline float $_squash(float x, float low, float high) {
    return $_clamp(0.5f * low + 0.5f * high + $_tanh(x) * (0.5f * high - 0.5f * low), low, high);
}

/* The nearest integer within the bounds, which may be infinite. */
static inline int64_t $_clamp_whole(double x, double low, double high) {
    x = x > high ? high : x > low ? x : low;
    return x >= 9223372036854775808.0 ? INT64_MAX : x > -9223372036854775808.0 ? (int64_t)llround(x) : INT64_MIN;
}

static inline int64_t $_squash_whole(double x, double low, double high) {
    return $_clamp_whole(low + 0.5 * (tanh(x) + 1.0) * (high - low), low, high);
}
