namespace OnnxFitKit
{
    using System;

    public struct Ranked
    {
        public int Label;
        public float Score;
    }

    public static class TopK
    {
        /// <summary>
        /// Fills <paramref name="best"/> with the highest scores, and returns the part that it filled.
        /// The lower label wins a tie, and NaN is left out. It allocates nothing.
        /// </summary>
        public static Span<Ranked> Select(ReadOnlySpan<float> scores, Span<Ranked> best)
        {
            int count = 0;
            for (int label = 0; label < scores.Length; label++)
            {
                float score = scores[label];
                if (float.IsNaN(score))
                    continue;
                int place = count;
                for (; place > 0 && score > best[place - 1].Score; place--)
                    if (place < best.Length)
                        best[place] = best[place - 1];
                if (place < best.Length)
                    best[place] = new Ranked { Label = label, Score = score };
                count = Math.Min(count + 1, best.Length);
            }
            return best.Slice(0, count);
        }
    }
}
