namespace OnnxFitKit
{
    using System;
    using System.Collections;
    using System.Collections.Generic;

    /// <summary>Where a model runs. Each falls back to those below it.</summary>
    public enum Backend
    {
        GpuCompute,

        /// <summary>Pixel shaders, for WebGL and other devices without compute shaders.</summary>
        GpuPixel,
        Cpu,
    }

    /// <summary>All that <see cref="Runner"/> needs of Sentis or Barracuda.</summary>
    interface IEngine : IDisposable
    {
        /// <summary>Reads the model. Unless blocking, it yields until that is done.</summary>
        IEnumerator ReadModel(bool blocking);

        IEnumerable<string> InputNames { get; }
        IEnumerable<string> OutputNames { get; }

        bool Supports(Backend backend);

        /// <summary>Makes the one worker, in place of any earlier one.</summary>
        void CreateWorker(Backend backend);

        void Upload(InputPort input);
        void Schedule();

        /// <summary>As Schedule, a layer at each step.</summary>
        IEnumerator ScheduleLayers();

        void RequestDownload(OutputPort output);
        bool CanDownloadAtOnce(OutputPort output);

        /// <summary>Waits for the output if need be, and copies its shape and values to the port.</summary>
        void Download(OutputPort output);

        void Warn(string message);
    }
}
