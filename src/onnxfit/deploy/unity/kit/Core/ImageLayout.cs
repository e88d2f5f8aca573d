namespace OnnxFitKit
{
    /// <summary>Finds the pixels of an input that is an image.</summary>
    readonly struct ImageLayout
    {
        public readonly int Width, Height, Channels;
        public readonly bool ChannelsLast;

        public ImageLayout(Port port, bool channelsLast)
        {
            int last = port.Shape.Length - 1;
            ChannelsLast = channelsLast;
            (Height, Width, Channels) = channelsLast
                ? (port.Shape[last - 2], port.Shape[last - 1], port.Shape[last])
                : (port.Shape[last - 1], port.Shape[last], port.Shape[last - 2]);
        }

        /// <param name="y">From the top.</param>
        public int Index(int x, int y, int channel) =>
            ChannelsLast ? (y * Width + x) * Channels + channel : (channel * Height + y) * Width + x;
    }
}
