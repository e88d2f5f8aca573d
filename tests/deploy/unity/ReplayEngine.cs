namespace TestKit
{
    using System;
    using System.Collections;
    using System.Collections.Generic;
    using System.IO;
    using System.Linq;
    using System.Runtime.InteropServices;

    /// <summary>
    /// Stands in for Sentis or Barracuda. A folder's names.txt lists the inputs, an empty line and the outputs.
    /// 0.bin and so on hold the outputs: the rank, the sizes and the values, all as floats.
    /// </summary>
    sealed class ReplayEngine : IEngine
    {
        public Backend[] Lacking = { }, Throwing = { };
        public readonly List<string> Warnings = new List<string>();
        public int Workers, Runs;

        /// <summary>Plays a model that gives zeros for zeros, on a back end whose spread runs do nothing.</summary>
        public bool Stale;

        readonly float[][] replies;
        readonly string[] outputNames;
        readonly Dictionary<Port, int> polls = new Dictionary<Port, int>();
        Backend backend;
        bool uploadedZeros, givesZeros;

        public ReplayEngine(string folder)
        {
            string[] names = File.ReadAllLines(Path.Combine(folder, "names.txt"))
                .Select(line => System.Text.Encoding.UTF8.GetString(Convert.FromBase64String(line))).ToArray();
            InputNames = names.TakeWhile(name => name != "").ToArray();
            outputNames = names.Skip(InputNames.Count() + 1).ToArray();
            replies = outputNames.Select((_, index) => ReadFloats(Path.Combine(folder, $"{index}.bin"))).ToArray();
        }

        public static float[] ReadFloats(string path) => MemoryMarshal.Cast<byte, float>(File.ReadAllBytes(path)).ToArray();

        public IEnumerable<string> InputNames { get; }
        public IEnumerable<string> OutputNames => outputNames;

        public IEnumerator ReadModel(bool blocking) => new object[blocking ? 0 : 2].GetEnumerator();
        public bool Supports(Backend backend) => !Lacking.Contains(backend);
        public void CreateWorker(Backend backend) => (this.backend, Workers) = (backend, 1);

        public void Upload(InputPort input)
        {
            if (Stale && input.Floats != null)
                uploadedZeros = input.Floats.All(value => value == 0);
        }

        public void Schedule()
        {
            if (Array.IndexOf(Throwing, backend, 0, Throwing.Length) >= 0)
                throw new NotImplementedException("no such layer");
            Runs++;
            givesZeros = uploadedZeros;
        }

        public IEnumerator ScheduleLayers()
        {
            yield return null;
            if (!Stale)
                Schedule();
        }

        public void RequestDownload(OutputPort output) => polls[output] = 0;
        public bool CanDownloadAtOnce(OutputPort output) => ++polls[output] > 2;

        public void Download(OutputPort output)
        {
            float[] reply = replies[Array.IndexOf(outputNames, output.RuntimeName)];
            Span<int> shape = stackalloc int[(int)reply[0]];
            for (int axis = 0; axis < shape.Length; axis++)
                shape[axis] = (int)reply[1 + axis];
            if (output.Spec.Order?.Length > 0)
            {
                output.Resize(AxisOrder.OnnxShape(output.Spec.Order, shape, stackalloc int[Port.MaxRank]));
                AxisOrder.Copy(output, reply[(1 + shape.Length)..], toRuntime: false);
                return;
            }
            output.Resize(shape);
            for (int i = 0; i < output.Length; i++)
                output.Put(i, givesZeros ? 0 : reply[1 + shape.Length + i]);
        }

        public void Warn(string message) => Warnings.Add(message);
        public void Dispose() => Workers = 0;
    }
}
