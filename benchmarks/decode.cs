// Run by decode.py.
using System;
using System.Diagnostics;
using System.Numerics;
using OnnxFitKit;

static class Benchmark
{
    const int Classes = 80, Candidates = 8400, Rounds = 300;

    static void Main()
    {
        Console.WriteLine(Vector.IsHardwareAccelerated ? $"with vectors of {Vector<float>.Count}" : "without vectors");
        foreach (int objects in new[] { 0, 20, 100, 840 })
        {
            float[] table = Scene(objects);
            var decoder = new BoxDecoder(confidence: 0.25f, iou: 0.7f, maxDetections: 300);
            int found = decoder.FromColumns(table, Candidates, Classes).Length;
            double[] decoding = new double[Rounds], summing = new double[Rounds];
            float total = Sum(table);
            long bytes = GC.GetAllocatedBytesForCurrentThread();
            for (int round = 0; round < Rounds; round++)
            {
                long start = Stopwatch.GetTimestamp();
                decoder.FromColumns(table, Candidates, Classes);
                long middle = Stopwatch.GetTimestamp();
                total += Sum(table);
                (decoding[round], summing[round]) = (middle - start, Stopwatch.GetTimestamp() - middle);
            }
            bytes = GC.GetAllocatedBytesForCurrentThread() - bytes;
            GC.KeepAlive(total);
            Console.WriteLine(
                $"  {10 * objects,4} candidates pass, {found,3} are kept: {Median(decoding):F3} ms, summing {Median(summing):F3} ms, " +
                $"ratio {Median(decoding) / Median(summing):F2}, {bytes} bytes in {Rounds} frames");
        }
    }

    /// <summary>Low scores throughout, and ten candidates that nearly agree on each object, as a detector gives.</summary>
    static float[] Scene(int objects)
    {
        var random = new Random(1);
        float Next(float most) => most * (float)random.NextDouble();
        var table = new float[(4 + Classes) * Candidates];
        for (int i = 0; i < table.Length; i++)
            table[i] = Next(i < 4 * Candidates ? 640 : 0.01f);
        for (int each = 0; each < objects; each++)
        {
            float[] box = { Next(640), Next(640), 40 + Next(100), 40 + Next(100) };
            int label = random.Next(Classes), first = each * (Candidates / objects);
            for (int candidate = first; candidate < first + 10; candidate++)
            {
                for (int i = 0; i < 4; i++)
                    table[i * Candidates + candidate] = box[i] + Next(3);
                table[(4 + label) * Candidates + candidate] = 0.3f + Next(0.65f);
            }
        }
        return table;
    }

    static float Sum(float[] values)
    {
        float sum = 0;
        for (int i = 0; i < values.Length; i++)
            sum += values[i];
        return sum;
    }

    static double Median(double[] ticks)
    {
        Array.Sort(ticks);
        return 1000 * ticks[ticks.Length / 2] / Stopwatch.Frequency;
    }
}
