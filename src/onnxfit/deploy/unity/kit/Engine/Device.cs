namespace OnnxFitKit
{
    using UnityEngine;
    using UnityEngine.Rendering;

    static class Device
    {
        /// <summary>A server has none, and neither has an Editor that was started with -nographics.</summary>
        public static bool HasGpu => SystemInfo.graphicsDeviceType != GraphicsDeviceType.Null;

        public static bool RendersFloats => HasGpu && SystemInfo.SupportsRenderTextureFormat(RenderTextureFormat.ARGBFloat);
    }
}
